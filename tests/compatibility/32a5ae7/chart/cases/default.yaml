cloudProvider: aws
