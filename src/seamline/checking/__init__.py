"""`SEAMLINE_CHECK`: finds the mistakes that would let a graph differ from eager execution."""
