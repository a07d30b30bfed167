"""Works out the groups of a whole run, of which each capture knows only a part."""
