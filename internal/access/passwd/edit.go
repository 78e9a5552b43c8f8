package passwd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/rotamq/rota/internal/textfile"
)

// Edit changes a password file, or makes one, all at once or not at all. A new
// file is for its owner alone; an old one keeps its owner and mode.
func Edit(path string, change func(*File) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	// The folder is what is locked, since each edit replaces the file.
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", folder.Name(), err)
	}
	file, err := Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = new(File), nil
	}
	if err == nil {
		err = change(file)
	}
	if err == nil {
		err = replace(path, file.text())
	}
	if err != nil {
		return err
	}
	return folder.Sync()
}

func replace(path, text string) error {
	if len(text) > textfile.MaxSize {
		return fmt.Errorf("%s would be larger than %dMiB", path, textfile.MaxSize>>20)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) // it is gone, if all went well
	_, err = draft.WriteString(text)
	if err := errors.Join(err, copyRights(draft, path), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// copyRights keeps the file readable for a broker that runs as another user.
func copyRights(to *os.File, from string) error {
	old, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	owner := old.Sys().(*syscall.Stat_t)
	if err := to.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		return fmt.Errorf("keeping the owner of %s: %w", from, err)
	}
	return to.Chmod(old.Mode().Perm())
}
