package main

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/gds/weights"
)

// A dimFlag is the value of --shard-dim.
type dimFlag struct {
	given bool
	dim   int
}

func (d *dimFlag) Set(text string) error {
	dim, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return errors.New("want a dimension's number, from 0, or from -1 for the last")
	}
	*d = dimFlag{true, int(dim)}
	return nil
}

func (d *dimFlag) String() string {
	if !d.given {
		return ""
	}
	return strconv.Itoa(d.dim)
}

func (*dimFlag) Type() string { return "N" }

// A shard is this process's part of a job. Its JSON fields are a promise to scripts.
type shard struct {
	Dim       int    `json:"dim"`
	Rank      int    `json:"rank"`
	WorldSize int    `json:"world_size"`
	Launcher  string `json:"launcher"`
}

func (s *shard) slice(t weights.Info) (*weights.Slice, error) {
	return weights.Shard(s.Dim, s.Rank, s.WorldSize)(t)
}

// A launcher is the variables by which one tells a process its place.
type launcher struct {
	name, rank, localRank string
	worldSize             []string // the first that is set counts
}

// launchers has the innermost first: srun may start mpirun or torchrun, and mpirun may start torchrun.
var launchers = []launcher{
	{"torchrun", "RANK", "LOCAL_RANK", []string{"WORLD_SIZE"}},
	{"openmpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", []string{"OMPI_COMM_WORLD_SIZE"}},
	{mpich, "PMI_RANK", "MPI_LOCALRANKID", []string{"PMI_SIZE"}},
	// A step may have fewer tasks than its job.
	{slurm, "SLURM_PROCID", "SLURM_LOCALID", []string{"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}},
}

const (
	mpich = "mpich"
	slurm = "slurm"
)

// started goes by the rank alone, since job scripts often export WORLD_SIZE for every task.
func (l launcher) started() bool {
	if l.name == mpich && !isSet(l.localRank) && os.Getenv(l.rank) == os.Getenv("SLURM_PROCID") && inSlurmStep() {
		return false // srun --mpi=pmi2 gives its own tasks PMI's rank, and no local one
	}
	return isSet(l.rank)
}

func inSlurmStep() bool {
	return slices.ContainsFunc([]string{"SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID", "SLURM_STEPID"}, isSet)
}

func isSet(variable string) bool { return os.Getenv(variable) != "" }

// findShard reads the launcher's variables. With onGPU, it chooses the GPU if --device did not.
func findShard(dim int, memory *memoryFlags, onGPU bool) (_ *shard, err error) {
	i := slices.IndexFunc(launchers, launcher.started)
	if i < 0 {
		return nil, usageErrorf("--shard-dim needs a rank, and none of RANK, OMPI_COMM_WORLD_RANK, PMI_RANK and SLURM_PROCID is set. " +
			"Start it with torchrun, mpirun or srun, or set RANK and WORLD_SIZE")
	}
	l, s := launchers[i], &shard{Dim: dim, Launcher: launchers[i].name}
	world := l.worldSize[len(l.worldSize)-1]
	if i := slices.IndexFunc(l.worldSize, isSet); i >= 0 {
		world = l.worldSize[i]
	}
	if s.Rank, err = l.number(l.rank); err != nil {
		return nil, err
	}
	if s.WorldSize, err = l.number(world); err != nil {
		return nil, err
	}
	if s.Rank >= s.WorldSize {
		return nil, usageErrorf("--shard-dim: %s is %d, and must be less than %s, which is %d", l.rank, s.Rank, world, s.WorldSize)
	}
	// A batch script runs once, yet has the variables of the job's first task.
	if l.name == slurm && s.WorldSize > 1 && (isSet("SLURM_JOB_ID") || isSet("SLURM_JOBID")) && !inSlurmStep() {
		return nil, usageErrorf("--shard-dim: this is a Slurm batch script with no step, so only rank %d of %d would be loaded. "+
			"Start the command with srun, or set RANK and WORLD_SIZE", s.Rank, s.WorldSize)
	}
	if onGPU && !memory.device.given {
		memory.device.ordinal, err = l.gpu()
	}
	return s, err
}

func (l launcher) number(variable string) (int, error) {
	if !isSet(variable) {
		return 0, usageErrorf("--shard-dim: %s is set and %s is not", l.rank, variable)
	}
	n, err := strconv.ParseUint(os.Getenv(variable), 10, 31)
	if err != nil {
		return 0, usageErrorf("--shard-dim: %s is %q, which is no whole number from 0", variable, os.Getenv(variable))
	}
	return int(n), nil
}

// gpu allows for a launcher that shows each process only its own GPUs, which CUDA then numbers from 0.
func (l launcher) gpu() (int, error) {
	visible := len(strings.FieldsFunc(os.Getenv("CUDA_VISIBLE_DEVICES"), func(r rune) bool { return r == ',' }))
	if visible == 1 {
		return 0, nil
	}
	local, err := l.number(l.localRank)
	if err != nil {
		return 0, usageErrorf("%w. It chooses the GPU, as --device does", err)
	}
	if visible > 0 {
		local %= visible
	}
	return local, nil
}
