package main

import (
	"fmt"
	"runtime"

	"github.com/rotamq/rota/internal/version"
)

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("rota %s %s %s/%s\n", version.Current(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
