"""Time every public function and command on a typical input and on one ten times larger."""
