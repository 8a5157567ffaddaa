# The image's own header.
std_msgs/Header header

# Best first.
Detection[] detections
