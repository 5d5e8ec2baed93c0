{ global: WeirOpenDevice; local: *; };
