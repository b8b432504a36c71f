"""The file names of photos and videos."""

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .avif .heic .heif .hif .tif .tiff .bmp .gif .pbm .pgm .ppm .pnm .jp2".split()
)
VIDEO_SUFFIXES = frozenset(
    """.mp4 .m4v .mov .qt .f4v .3gp .3g2 .mkv .webm .avi .divx .wmv .asf .flv .ogv .mxf .dv .nut .y4m .ivf .rm .rmvb
    .mpg .mpeg .mpe .m1v .m2v .vob .vro .mod .tod .ts .mts .m2t .m2ts .h264 .264 .h265 .265 .hevc
    .mjpg .mjpeg""".split()
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
