"""Starting a project: from an example, or around an agent that exists."""
