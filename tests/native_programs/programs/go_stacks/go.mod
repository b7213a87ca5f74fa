module stackshost

go 1.19
