"""What can be done with an explanation: index, join, print, convert and save it."""
