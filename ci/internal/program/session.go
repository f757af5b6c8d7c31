package program

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// A Session is a peer that lasts for many trials, as importing PyTorch takes seconds.
// It prints "answer VERSION" when it is ready, and "answer JSON" for each line of JSON that it is sent.
type Session struct {
	Version string

	requests io.Writer
	answers  *bufio.Scanner
	kill     context.CancelFunc
	end      func() error // says why it ended
}

// Start returns when the program is ready.
func (prog Program) Start(ctx context.Context, args ...string) (_ *Session, err error) {
	ctx, kill := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			kill()
		}
	}()
	cmd, err := prog.Command(ctx, args...)
	if err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	requests, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = answers.Close() }) // a child of the program may hold the other end
	s := &Session{requests: requests, answers: bufio.NewScanner(answers), kill: kill}
	s.end = sync.OnceValue(func() error {
		_ = requests.Close() // which asks it to end
		defer time.AfterFunc(2*time.Second, kill).Stop()
		status := cmd.Wait()
		last := strings.TrimSpace(complaints.String())
		return errors.Join(fmt.Errorf("%s ended: %s", prog.Name, Ending(last[strings.LastIndex(last, "\n")+1:])), status)
	})
	if s.Version, err = s.answer(2 * Timeout); err != nil {
		return nil, err
	}
	return s, nil
}

// Ask sends a request and returns its answer. It ends a program that takes longer than patience.
func Ask[Answer, Request any](s *Session, request Request, patience time.Duration) (answer Answer, err error) {
	if err := json.NewEncoder(s.requests).Encode(request); err != nil {
		return answer, errors.Join(s.end(), err)
	}
	line, err := s.answer(patience)
	if err != nil {
		return answer, err
	}
	err = json.Unmarshal([]byte(line), &answer)
	return answer, err
}

// Stop ends the process, and waits for it.
func (s *Session) Stop() {
	s.kill()
	_ = s.end() // how a peer ends is no failure of the benchmark
}

// answer passes over whatever the libraries print.
func (s *Session) answer(patience time.Duration) (string, error) {
	timer := time.AfterFunc(patience, s.kill)
	defer timer.Stop()
	for s.answers.Scan() {
		if answer, ok := strings.CutPrefix(s.answers.Text(), "answer "); ok {
			return answer, nil
		}
	}
	if !timer.Stop() {
		return "", fmt.Errorf("no answer in %s: %w", patience.Round(time.Second), s.end())
	}
	return "", s.end()
}
