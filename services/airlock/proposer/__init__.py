"""Gets proposals from models. It holds no authority: it cannot grant, claim or act."""
