// Package minio runs MinIO and other real S3 stores on loopback, for the tests and the benchmark.
package minio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

// What every server has.
const (
	Key    = "GK0123456789abcdef01234567" // Garage demands these forms
	Secret = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	Region = "eu-north-1"
	Bucket = "models"
)

// A Server is a store's process.
type Server struct {
	URL    string
	Config aws.Config
	API    *s3.Client

	process *os.Process
	ended   chan struct{}
}

// Find is [Store.Find] for MinIO.
func Find() (string, error) { return MinIO.Find() }

// Start is [Store.Start] for MinIO.
func Start(ctx context.Context, program, dir string) (*Server, error) {
	return MinIO.Start(ctx, program, dir)
}

// Start returns when the bucket is there. The server keeps everything in dir, and contacts nobody.
func (store Store) Start(ctx context.Context, program, dir string) (*Server, error) {
	ports, err := freePorts()
	if err != nil {
		return nil, err
	}
	address, r := loopback+":"+ports[0], store.recipe(dir, ports)
	for name, content := range r.files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir, append([]string{"HOME=" + dir}, r.env...)
		return cmd
	}
	var output bytes.Buffer
	cmd := command(r.args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + address, process: cmd.Process, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // it ends by a kill, or else its output says why
		close(s.ended)
	}()
	s.Config = ConfigFor(s.URL)
	s.API = s3.NewFromConfig(s.Config, func(o *s3.Options) { o.UsePathStyle = true })
	if r.prepare != nil {
		err = s.await(ctx, func(context.Context) error {
			return r.prepare(func(args ...string) (string, error) {
				said, err := command(args...).Output()
				return string(said), err
			})
		})
	}
	if err == nil {
		err = s.await(ctx, s.makeBucket)
	}
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("%s did not start: %w: %.1000s", store.Name, err, &output)
	}
	return s, nil
}

// ConfigFor returns the SDK's settings for a store at url.
func ConfigFor(url string) aws.Config {
	return aws.Config{
		BaseEndpoint: &url, Region: Region, Credentials: credentials.NewStaticCredentialsProvider(Key, Secret, ""),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
	}
}

func (s *Server) makeBucket(ctx context.Context) error {
	_, err := s.API.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(Bucket)}, func(o *s3.Options) { o.Retryer = aws.NopRetryer{} })
	return err
}

// await repeats step until it succeeds.
func (s *Server) await(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		err := step(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-s.ended:
			return errors.New("it has exited")
		case <-ctx.Done():
			return err
		}
	}
}

// Stop kills the server, and waits.
func (s *Server) Stop() {
	_ = s.process.Kill() // it may have ended
	<-s.ended
}

// Put stores an object in parts, as any large one is.
func (s *Server) Put(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	const partBytes, partsAtOnce = 64 << 20, 8
	if size == 0 { // Garage refuses an empty part
		_, err := s.API.PutObject(ctx, &s3.PutObjectInput{Bucket: new(Bucket), Key: &key})
		return err
	}
	upload, err := s.API.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: new(Bucket), Key: &key})
	if err != nil {
		return err
	}
	parts := make([]types.CompletedPart, max(size-1, 0)/partBytes+1)
	var group errgroup.Group
	group.SetLimit(partsAtOnce)
	for i := range parts {
		group.Go(func() error {
			off, number := int64(i)*partBytes, new(int32(i+1))
			part, err := s.API.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: upload.Bucket, Key: &key, UploadId: upload.UploadId, PartNumber: number,
				Body: io.NewSectionReader(content, off, min(partBytes, size-off)),
			}, s3.WithAPIOptions(signer.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
			if err == nil {
				parts[i] = types.CompletedPart{ETag: part.ETag, PartNumber: number}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = s.API.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: upload.Bucket, Key: &key, UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}

// Presign returns a URL from which an object can be fetched for that long.
func (s *Server) Presign(ctx context.Context, key string, lasting time.Duration) (string, error) {
	signed, err := s3.NewPresignClient(s.API).PresignGetObject(ctx, &s3.GetObjectInput{Bucket: new(Bucket), Key: &key}, s3.WithPresignExpires(lasting))
	if err != nil {
		return "", err
	}
	return signed.URL, nil
}
