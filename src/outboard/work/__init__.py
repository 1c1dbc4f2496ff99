"""What a program asks members to do: its kernels, its commands, and the steps that they form."""
