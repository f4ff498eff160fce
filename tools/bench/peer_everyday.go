// The Go side of cede/everyday.c and parallel/loops.c.
package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var everydayWorkloads = map[string]func() string{
	"sem": semFree, "sem-yield": semYield, "for-even": forEven, "for-uneven": forUneven,
	"children": runChildren, "signal": catchSignals, "lines": streamLines,
}

// A buffered channel is Go's usual semaphore.
func semFree() string {
	const permits = 10_000_000
	sem := make(chan struct{}, 1)
	return timeTasks(1, permits, func() {
		for range permits {
			sem <- struct{}{}
			<-sem
		}
	})
}

func semYield() string {
	const permits = 200_000
	sem := make(chan struct{}, 2)
	return timeTasks(8, permits, func() {
		for range permits {
			sem <- struct{}{}
			runtime.Gosched()
			<-sem
		}
	})
}

const loopIndexes = 100_000

// timeLoops has a goroutine for each P take chunks from a counter.
func timeLoops(n, loops, chunk int, body func(begin, end int, values []uint64)) string {
	values := make([]uint64, n)
	t := time.Now()
	for range loops {
		var wg sync.WaitGroup
		var next atomic.Int64
		for range runtime.GOMAXPROCS(0) {
			wg.Go(func() {
				for {
					begin := int(next.Add(int64(chunk))) - chunk
					if begin >= n {
						return
					}
					body(begin, min(begin+chunk, n), values)
				}
			})
		}
		wg.Wait()
	}
	result := each(t, loops)
	expect(slices.Index(values, 0), -1)
	return result
}

func forEven() string {
	n := arg(loopIndexes)
	return timeLoops(n, 400*loopIndexes/(n+500)+1, (n-1)/runtime.GOMAXPROCS(0)+1, func(begin, end int, values []uint64) {
		for i := begin; i < end; i++ {
			values[i] = workOn(uint64(i+1), 10)
		}
	})
}

func forUneven() string {
	return timeLoops(loopIndexes, 100, 100, func(begin, end int, values []uint64) {
		for i := begin; i < end; i++ {
			steps := 10
			if i/(loopIndexes/50) == 15 {
				steps = 1000
			}
			values[i] = workOn(uint64(i+1), steps)
		}
	})
}

func runChildren() string {
	const childrenEach = 100
	return timeTasks(8, childrenEach, func() {
		for range childrenEach {
			command := exec.Command("/bin/true")
			command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
			check(command.Run())
		}
	})
}

func catchSignals() string {
	const signals = 20_000
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGUSR1)
	self := os.Getpid()
	t := time.Now()
	for range signals {
		check(syscall.Kill(self, syscall.SIGUSR1))
		<-caught
	}
	return each(t, signals)
}

// The buffers are as large as stdio's.
func streamLines() string {
	const lines, bufferSize = 3_000_000, 8192
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK, 0)
	check(err)
	input := bufio.NewReaderSize(os.NewFile(uintptr(ends[0]), "input"), bufferSize)
	t := time.Now()
	go func() {
		file := os.NewFile(uintptr(ends[1]), "output")
		output := bufio.NewWriterSize(file, bufferSize)
		for i := range lines {
			fmt.Fprintf(output, "this is line %d\n", i)
		}
		check(output.Flush())
		check(file.Close())
	}()
	count := 0
	for ; ; count++ {
		if _, err := input.ReadSlice('\n'); err == io.EOF {
			break
		} else {
			check(err)
		}
	}
	expect(count, lines)
	return each(t, lines)
}
