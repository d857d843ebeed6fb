"""Behaviour contracts: what an agent must do, checked on live runs, on stored traces and in the gate."""
