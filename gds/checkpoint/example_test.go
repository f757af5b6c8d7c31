package checkpoint_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/safetensors"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// Two ranks save a matrix by rows, and one of three resumes with a column. Ranks are processes as a rule.
func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "run"))
	defer os.RemoveAll(dir)
	h := must(aio.New(aio.Config{}))
	defer h.Close()
	matrix := safetensors.Info{Name: "w", DType: safetensors.U8, Shape: []int64{2, 3}}

	var ranks sync.WaitGroup
	for rank, row := range []string{"abc", "def"} {
		ranks.Go(func() {
			run := must(checkpoint.Open(ctx, dir, checkpoint.Config{Rank: rank, World: 2}))
			defer run.Close()
			piece := must(checkpoint.Cut(matrix, 0, rank, 2))
			piece.Host = []byte(row)
			if err := checkpoint.Save(ctx, h, run, 100, []checkpoint.Piece{piece}, nil); err != nil {
				log.Fatal(err)
			}
		})
	}
	ranks.Wait()

	latest := must(checkpoint.Latest(ctx, dir))
	column := must(checkpoint.Cut(matrix, 1, 2, 3))
	model := must(checkpoint.Load(ctx, h, latest, []checkpoint.Piece{column}, nil))
	fmt.Printf("step %d: %s\n", latest.Step, model.Tensor("w").Host)
	// Output: step 100: cf
}
