module ompkit

go 1.21
