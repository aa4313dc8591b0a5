"""What an operator does with stored data: export, import, delete, move, expire and back up."""
