"""Takes an experiment from one store to a team's server: both the sending and the receiving end."""
