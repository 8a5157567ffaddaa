# The first stage of the shipped `pests`. Twelve classes need the whole backbone, and a teacher.
size: nano-wide
input_px: [320, 320]
crop_px: 320
epochs: 184
batch: 96
start_blend: 0.12
finishing_share: 0.1
teacher_weight: 20
mosaic_share: 0.5
