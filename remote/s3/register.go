package s3

import (
	"context"

	"github.com/penstock-go/penstock/internal/storage"
)

// Importing this package lets package gds/weights take its addresses.
func init() { storage.Register("s3", openDefault) }

func openDefault(ctx context.Context, address string) (storage.Remote, string, error) {
	fsys, name, err := Open(ctx, address, nil)
	if err != nil {
		return nil, "", err
	}
	return fsys, name, nil
}
