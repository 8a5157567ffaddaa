# The nozzle's place in the nozzle_left_m setting, from 0.
uint8 nozzle

# When to switch the valve on and off. Its lag is already allowed for.
# A pulse that is under way has a start in the past.
builtin_interfaces/Time start
builtin_interfaces/Time end

# The share of each PWM period during which liquid flows, up to 1.
float64 duty

# The rate that this duty lays at the present speed.
float32 rate_l_ha
