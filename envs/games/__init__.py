"""Games for two who take turns, equal to OpenSpiel's."""
