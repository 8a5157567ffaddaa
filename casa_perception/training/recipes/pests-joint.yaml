# The fourth stage of the shipped `pests`, on the same sets. Both pathways stay as they are, and the
# head learns which of them is to speak.
input_px: [320, 320]
crop_px: 320
epochs: 1
batch: 8
looks: 5
learning_rate: 0.0005
frozen_share: 1.0
finishing_share: 1.0
class_weight: 0.5
exact_share: 0.5
mosaic_share: 0.2
bayer_share: 0.1
set_shares: [0.72, 0.12, 0.14, 0.01, 0.01]
background_share: 0.15
