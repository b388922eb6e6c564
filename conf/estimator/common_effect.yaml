name: common_effect
