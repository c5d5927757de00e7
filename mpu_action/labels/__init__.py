"""What people say about videos: folders, lists, CSV files, official splits and prepared folders."""
