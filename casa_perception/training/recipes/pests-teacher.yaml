# The teacher of `pests-taught`: DINOv2 base, fine-tuned to find the animals. It needs a GPU.
# It has never run at this size.
size: teacher
dasa: false
acg: false
pathway: backbone
input_px: [320, 320]
crop_px: 320
epochs: 8
batch: 64
learning_rate: 0.001
backbone_rate_share: 0.03
finishing_share: 0
quantisation_aware: false
zoom_range: [0.6, 1.6]
mosaic_share: 0.4
mixup_share: 0.15
bayer_share: 0.05
set_shares: [0.85, 0.12, 0.02, 0.005, 0.005]
background_share: 0.08
