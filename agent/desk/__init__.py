"""An example agent that converses and acts: the reservations desk of a made-up hotel group."""
