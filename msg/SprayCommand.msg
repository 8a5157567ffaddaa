# The whole schedule up to valid_until. It replaces the command before it.
std_msgs/Header header

# At most 0.3 s after the stamp. Close every valve then, unless a newer command has come.
builtin_interfaces/Time valid_until

# A valve is closed whenever no pulse covers it.
NozzlePulse[] pulses

# "name: detail" while the valves are held, and empty while spraying is allowed.
string hold_reason

# The input is simulated or replayed, so real valves must stay shut.
bool simulated
