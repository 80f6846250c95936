module github.com/cupo/cupo

go 1.26
