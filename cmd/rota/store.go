package main

import (
	"context"
	"fmt"
	"os"

	"github.com/rotamq/rota/internal/store"
)

type storeCommand struct {
	Verify  storeVerifyCommand  `cmd:"" help:"Check every byte of a store. The broker may be running."`
	Inspect storeInspectCommand `cmd:"" help:"List a store's files, queues and objects. The broker may be running."`
	Repair  storeRepairCommand  `cmd:"" help:"Make a damaged store open again, keeping the original files."`
	Backup  storeBackupCommand  `cmd:"" help:"Write a consistent archive of a store. The broker may be running."`
	Restore storeRestoreCommand `cmd:"" help:"Unpack an archive into a new data directory."`
}

type storeFlags struct {
	Data string `default:"./rota-data" env:"ROTA_DATA" placeholder:"DIR" help:"Data directory (default: ${default})."`
}

type storeVerifyCommand struct{ storeFlags }

func (c *storeVerifyCommand) Run(ctx context.Context) error {
	report, err := store.Verify(ctx, c.Data, store.PrintProgress(os.Stderr, "verify"))
	if err != nil {
		return err
	}
	if len(report.Damage) == 0 {
		_, err = fmt.Printf("The store is sound: %s\n", report.Summary())
		return err
	}
	if err := report.WriteDamage(os.Stdout); err != nil {
		return err
	}
	return report.Damage[0]
}

type storeInspectCommand struct{ storeFlags }

func (c *storeInspectCommand) Run(context.Context) error {
	report, err := store.Inspect(c.Data)
	if err != nil {
		return err
	}
	return report.WriteContents(os.Stdout)
}

type storeRepairCommand struct{ storeFlags }

func (c *storeRepairCommand) Run(ctx context.Context) error {
	report, err := store.Repair(ctx, c.Data, store.PrintProgress(os.Stderr, "repair"))
	if err != nil {
		return err
	}
	if len(report.Damage) == 0 {
		_, err = fmt.Printf("The store is sound and was not changed: %s\n", report.Summary())
		return err
	}
	if err := report.WriteDamage(os.Stdout); err != nil {
		return err
	}
	_, err = fmt.Printf("Repaired: %s\nThe replaced files are in %q.\n", report.Summary(), report.Originals)
	if err == nil && report.Replica != nil {
		_, err = fmt.Println("A repaired replica serves only for rota cluster recover. Without that, its node sets it aside and rebuilds it from the others.")
	}
	return err
}

type storeBackupCommand struct {
	storeFlags
	Archive string `arg:"" help:"New file to write, such as rota.tar.zst, or - for standard output."`
}

func (c *storeBackupCommand) Run(ctx context.Context) error {
	progress := store.PrintProgress(os.Stderr, "backup")
	if c.Archive == "-" {
		return store.Backup(ctx, c.Data, os.Stdout, progress)
	}
	if err := store.BackupToFile(ctx, c.Data, c.Archive, progress); err != nil {
		return err
	}
	_, err := fmt.Printf("Backed up to %q.\n", c.Archive)
	return err
}

type storeRestoreCommand struct {
	storeFlags
	Archive string `arg:"" help:"File to read, or - for standard input."`
}

func (c *storeRestoreCommand) Run(ctx context.Context) (err error) {
	archive := os.Stdin
	if c.Archive != "-" {
		if archive, err = os.Open(c.Archive); err != nil {
			return err
		}
		defer func() { _ = archive.Close() }()
	}
	report, err := store.Restore(ctx, c.Data, archive, store.PrintProgress(os.Stderr, "restore"))
	if err != nil {
		return err
	}
	_, err = fmt.Printf("Restored: %s\n", report.Summary())
	return err
}
