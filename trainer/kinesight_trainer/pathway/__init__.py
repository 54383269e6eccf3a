"""The motion pathway, which hallucinates dense trajectories from coarse optical flow."""
