"""Child processes that run models, and the order in which calls get one."""
