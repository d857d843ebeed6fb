"""An agent in any framework, behind one function of its owner's."""
