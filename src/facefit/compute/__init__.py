"""What every hot loop is written with: the kernel decorator and portable vectors."""
