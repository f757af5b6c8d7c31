//go:build linux

package checkpoint

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
)

// tile cuts a piece into n, each cut along any dimension and at any index. Some come out empty.
func tile(rng *rand.Rand, p Piece, n int) []Piece {
	if n == 1 || len(p.Shape) == 0 {
		return []Piece{p}
	}
	d, first := rng.IntN(len(p.Shape)), 1+rng.IntN(n-1)
	a, b := p, p
	a.Shape, b.Shape, b.Start = slices.Clone(p.Shape), slices.Clone(p.Shape), slices.Clone(p.Start)
	a.Shape[d] = rng.Int64N(p.Shape[d] + 1)
	b.Shape[d] -= a.Shape[d]
	b.Start[d] += a.Shape[d]
	return append(tile(rng, a, first), tile(rng, b, n-first)...)
}

// deal returns the pieces of each rank, which may have several of one tensor.
func deal(rng *rand.Rand, tensors []safetensors.Tensor, world int) [][]Piece {
	byRank := make([][]Piece, world)
	for _, whole := range tensors {
		all := Piece{Tensor: whole, FullShape: whole.Shape, Start: make([]int64, len(whole.Shape))}
		n := tensor.Elements(whole.Shape)
		pieces := tile(rng, all, 1+rng.IntN(2*world))
		if n > 0 && rng.IntN(3) == 0 { // ranges of the flattened elements
			pieces = nil
			for start, end := int64(0), int64(0); start < n; start = end {
				end = min(n, start+1+rng.Int64N(n))
				width := whole.Size() / n
				flat, err := Flat(whole.Info, start, end, safetensors.Data{Host: slices.Clone(whole.Host[start*width : end*width])})
				if err != nil {
					panic(err)
				}
				pieces = append(pieces, flat...)
			}
		} else {
			for i := range pieces {
				pieces[i].Host = bytesOf(whole, pieces[i])
			}
		}
		for _, p := range pieces {
			rank := rng.IntN(world)
			byRank[rank] = append(byRank[rank], p)
		}
	}
	return byRank
}

func randomTensors(rng *rand.Rand) (tensors []safetensors.Tensor) {
	for i := range 12 {
		shape := make([]int64, rng.IntN(5))
		for d := range shape {
			shape[d] = rng.Int64N([]int64{0, 40_000, 200, 16, 8}[len(shape)])
		}
		dtype := []safetensors.DType{safetensors.U8, safetensors.BF16, safetensors.F32, safetensors.I64}[rng.IntN(4)]
		tensors = append(tensors, random(rng.Uint64(), fmt.Sprint("t", i), dtype, shape...))
	}
	return tensors
}

func inMemory(t *testing.T, dir string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for _, name := range names(t, dir) {
		data, err := os.ReadFile(dir + "/" + name)
		check(t, err)
		fsys[name] = &fstest.MapFile{Data: data}
	}
	return fsys
}

func TestRandomShapesAndCuts(t *testing.T) {
	t.Run("host", func(t *testing.T) { randomCuts(t, hostHandle(t), func(*Piece) {}) })
	t.Run("gpu", func(t *testing.T) {
		h := gpuHandle(t)
		randomCuts(t, h, func(p *Piece) {
			b, err := h.Alloc(p.Size())
			check(t, err)
			t.Cleanup(func() { check(t, b.Free()) })
			check(t, b.CopyFrom(p.Host))
			p.Data = safetensors.Data{GPU: b}
		})
	})
}

func randomCuts[H safetensors.Handle](t *testing.T, h H, place func(*Piece)) {
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 14))
		tensors, j := randomTensors(rng), openJob(t, t.TempDir(), 1+rng.IntN(6), 0)
		saved := deal(rng, tensors, len(j.runs))
		for _, pieces := range saved {
			for i := range pieces {
				if rng.IntN(4) > 0 {
					place(&pieces[i])
				}
			}
		}
		check(t, together(len(saved), func(rank int) error { return Save(t.Context(), h, j.runs[rank], 7, saved[rank], nil) }))
		local, err := Latest(t.Context(), j.dir)
		check(t, err)
		fetched, err := ReadFS(t.Context(), inMemory(t, local.Path), ".")
		check(t, err)
		for _, pieces := range deal(rng, tensors, 1+rng.IntN(6)) {
			resumes(t, h, local, pieces)
			resumes(t, h, fetched, pieces)
		}
	}
}

// One piece takes several reads, which begin and end within its rows.
func TestLargePiecesByColumns(t *testing.T) {
	whole := []safetensors.Tensor{random(1, "w", safetensors.I64, 1100, 2001)}
	j := openJob(t, t.TempDir(), 2, 0)
	check(t, together(2, func(rank int) error {
		return Save(t.Context(), j.h, j.runs[rank], 0, cutAll(t, whole, 1, rank, 2), nil)
	}))
	c, err := Latest(t.Context(), j.dir)
	check(t, err)
	resumes(t, j.h, c, []Piece{{Tensor: whole[0]}})
	resumes(t, gpuHandle(t), c, []Piece{{Tensor: whole[0]}})
}

func TestOnlyTheNeededPiecesAreRead(t *testing.T) {
	whole := []safetensors.Tensor{random(1, "w", safetensors.U8, 400, 1000)}
	j := openJob(t, t.TempDir(), 4, 0)
	check(t, together(4, func(rank int) error {
		return Save(t.Context(), j.h, j.runs[rank], 0, cutAll(t, whole, 0, rank, 4), nil)
	}))
	c, err := Latest(t.Context(), j.dir)
	check(t, err)
	pieces := cutAll(t, whole, 0, 1, 3)
	want := slices.Clone(pieces[0].Host)
	clear(pieces[0].Host)
	m, err := Load(t.Context(), j.h, c, pieces, nil)
	check(t, err)
	testkit.SameBytes(t, "the caller's memory", pieces[0].Host, want)
	// It has rows 134 to 267. Those touch both blocks of the second piece and of the third.
	if read := m.Route.IO.Direct + m.Route.IO.Buffered; read != 200_000 || m.Unverified != 0 {
		t.Errorf("%d bytes were read, and %d are unverified", read, m.Unverified)
	}
}

// asMPIRank does what mpirun has started this process for.
func asMPIRank(t *testing.T, order, dir string) {
	rank, err := strconv.Atoi(os.Getenv("OMPI_COMM_WORLD_RANK"))
	check(t, err)
	world, err := strconv.Atoi(os.Getenv("OMPI_COMM_WORLD_SIZE"))
	check(t, err)
	h := hostHandle(t)
	for saved := range 2 {
		dir := fmt.Sprint(dir, "/dim", saved)
		if order == "save" {
			run, err := Open(t.Context(), dir, Config{Rank: rank, World: world})
			check(t, err)
			check(t, Save(t.Context(), h, run, 1, cutAll(t, generation(1), saved, rank, world), nil))
			check(t, run.Close())
			continue
		}
		c, err := Latest(t.Context(), dir)
		check(t, err)
		for dim := range 2 {
			resumes(t, h, c, cutAll(t, generation(1), dim, rank, world))
		}
	}
	check(t, os.WriteFile(fmt.Sprintf("%s/%s-%d-of-%d", dir, order, rank, world), nil, 0o644))
}

func TestUnderMPI(t *testing.T) {
	if flag.NArg() == 2 {
		asMPIRank(t, flag.Arg(0), flag.Arg(1))
		return
	}
	needTime(t)
	if _, err := exec.LookPath("mpirun"); err != nil {
		testkit.Lacks(t, "mpi", "%v", err)
	}
	dir := t.TempDir()
	for i, world := range []string{"4", "1", "3", "6"} {
		order := []string{"save", "resume"}[min(i, 1)]
		out, err := exec.CommandContext(t.Context(), "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", world,
			os.Args[0], "-test.run=^TestUnderMPI$", "-test.timeout=60s", order, dir).CombinedOutput()
		if err != nil {
			t.Fatalf("%s on %s ranks: %v\n%s", order, world, err, out)
		}
	}
	if done := names(t, dir); len(done) != 2+4+1+3+6 {
		t.Errorf("the ranks that finished left %q", done)
	}
}
