class Oracle:
    valued: bool
