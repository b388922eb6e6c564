name: median_firth
