package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/term"

	"github.com/rotamq/rota/internal/access/passwd"
	"github.com/rotamq/rota/internal/client"
)

type passwdCommand struct {
	Add    passwdAddCommand    `cmd:"" help:"Add a user, and make the file if there is none."`
	Change passwdChangeCommand `cmd:"" help:"Give a user a new password."`
	Delete passwdDeleteCommand `cmd:"" help:"Remove a user."`
	List   passwdListCommand   `cmd:"" help:"Print the users."`
}

func (*passwdCommand) Help() string {
	return "The password is asked for at a terminal, and otherwise is the one line of standard input. " +
		"A running broker takes the change at its next reload."
}

type passwdEntry struct {
	File string `arg:"" help:"Password file."`
	User string `arg:"" help:"User name."`
}

type (
	passwdAddCommand    struct{ passwdEntry }
	passwdChangeCommand struct{ passwdEntry }
	passwdDeleteCommand struct{ passwdEntry }
)

func (c *passwdAddCommand) Run(ctx context.Context) error    { return c.set(ctx, c.checkAbsent) }
func (c *passwdChangeCommand) Run(ctx context.Context) error { return c.set(ctx, c.checkPresent) }

func (c *passwdDeleteCommand) Run(context.Context) error {
	return passwd.Edit(c.File, func(file *passwd.File) error {
		err := c.checkPresent(file)
		file.Delete(c.User)
		return err
	})
}

func (e passwdEntry) checkAbsent(file *passwd.File) error {
	if file.Has(e.User) {
		return fmt.Errorf("%s already has the user %q; use rota passwd change", e.File, e.User)
	}
	return passwd.CheckUser(e.User)
}

func (e passwdEntry) checkPresent(file *passwd.File) error {
	if !file.Has(e.User) {
		return fmt.Errorf("%s has no user %q", e.File, e.User)
	}
	return nil
}

// set checks before it prompts, and again once the file is locked.
func (e passwdEntry) set(ctx context.Context, check func(*passwd.File) error) error {
	file, err := passwd.Read(e.File)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = new(passwd.File), nil
	}
	if err != nil {
		return err
	}
	if err := check(file); err != nil {
		return err
	}
	password, err := readNewPassword(ctx)
	if err != nil {
		return err
	}
	hash, err := passwd.NewHash(password)
	if err != nil {
		return err
	}
	return passwd.Edit(e.File, func(file *passwd.File) error {
		err := check(file)
		file.Set(e.User, hash)
		return err
	})
}

// readNewPassword leaves the terminal as it was, even if it is interrupted.
func readNewPassword(ctx context.Context) (password []byte, err error) {
	read, input := readPasswordLine, int(os.Stdin.Fd())
	if state, err := term.GetState(input); err == nil {
		read = promptForPassword
		defer func() { _ = term.Restore(input, state) }()
	}
	type result struct {
		password []byte
		err      error
	}
	done := make(chan result, 1)
	go func() {
		password, err := read()
		done <- result{password, err}
	}()
	select {
	case r := <-done:
		return r.password, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func promptForPassword() (_ []byte, err error) {
	var typed [2][]byte
	for i, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(os.Stderr, prompt)
		typed[i], err = term.ReadPassword(int(os.Stdin.Fd()))
		fmt.Fprintln(os.Stderr)
		if err != nil {
			return nil, fmt.Errorf("reading the password: %w", err)
		}
	}
	if !bytes.Equal(typed[0], typed[1]) {
		return nil, errors.New("the two passwords differ")
	}
	return typed[0], nil
}

func readPasswordLine() ([]byte, error) {
	input, err := io.ReadAll(io.LimitReader(os.Stdin, 2*passwd.MaxPassword))
	if err != nil {
		return nil, fmt.Errorf("reading the password: %w", err)
	}
	password := bytes.TrimRight(bytes.TrimPrefix(input, []byte("\uFEFF")), "\r\n")
	if bytes.ContainsAny(password, "\r\n\x00") {
		return nil, errors.New("standard input must be the password alone, on one line, in UTF-8")
	}
	return password, nil
}

type passwdListCommand struct {
	File string `arg:"" help:"Password file."`
}

func (c *passwdListCommand) Run(context.Context) error {
	file, err := passwd.Read(c.File)
	if err != nil {
		return err
	}
	for user := range file.Users() {
		if _, err := fmt.Println(client.Escape(user)); err != nil {
			return err
		}
	}
	return nil
}
