"""The errors that bad input raises. Each message is one line, and names the file if there is one."""


class FacefitError(ValueError):
    """Input that facefit cannot use."""


class ImageError(FacefitError):
    """An image that is missing, damaged, too large or of an unknown form."""


class DatasetError(FacefitError):
    """Labels that are missing, malformed or unfit for the job."""


class ModelError(FacefitError):
    """A model file that is missing, damaged, foreign or too new."""
