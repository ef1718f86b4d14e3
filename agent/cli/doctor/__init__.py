"""`doctor`: checks of the cluster and the install, each with a cure to paste."""
