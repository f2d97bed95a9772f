"""The public methods of `Trial`, in a class for each task."""
