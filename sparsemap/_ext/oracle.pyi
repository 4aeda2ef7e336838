class Oracle:
    has_map: bool
    valued: bool
