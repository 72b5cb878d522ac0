"""`nodelife doctor`: checks a set-up, and changes nothing."""
