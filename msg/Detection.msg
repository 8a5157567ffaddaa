string class_name
float32 score

# The box, in pixels from the source frame's top left corner.
float32 x_min
float32 y_min
float32 x_max
float32 y_max

# The same number for the same thing on the ground, across frames and cameras. 0 is none.
uint32 track_id

# The box's centre on the crop, in the odometry's frame. NaN when it cannot be placed.
geometry_msgs/Point position
