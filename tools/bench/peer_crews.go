// The Go side of cede/crews.c.
package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const crew = 8

var checksum atomic.Uint64

func planJobs(usualSteps int) (steps, jobsEach int) {
	steps = arg(usualSteps)
	return steps, 50_000_000/crew/steps + 1
}

func workOn(x uint64, steps int) uint64 {
	for range steps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return x
}

func workers() string {
	steps, jobsEach := planJobs(1000)
	jobs, results := make(chan uint64, 16), make(chan uint64, 16)
	t := time.Now()
	for range crew {
		go func() {
			for job := range jobs {
				results <- workOn(job, steps)
			}
		}()
	}
	go func() {
		for job := range crew * jobsEach {
			jobs <- uint64(job + 1)
		}
		close(jobs)
	}()
	for range crew * jobsEach {
		<-results
	}
	return each(t, crew*jobsEach)
}

func mutexWork() string {
	steps, jobsEach := planJobs(100)
	var mu sync.Mutex
	var merged uint64
	return timeTasks(crew, jobsEach, func() {
		own := uint64(1)
		for range jobsEach {
			own = workOn(own, steps)
			mu.Lock()
			merged = workOn(merged+own, steps)
			mu.Unlock()
		}
		checksum.Add(own)
	})
}

func mutexSeldom() string {
	const contentions = 20_000
	lockings := arg(100)
	var mu sync.Mutex
	return timeTasks(2, contentions*lockings, func() {
		for range contentions {
			mu.Lock()
			runtime.Gosched()
			mu.Unlock()
			runtime.Gosched()
			for range lockings - 1 {
				mu.Lock()
				mu.Unlock()
			}
		}
	})
}

func phases() string {
	steps, jobsEach := planJobs(1000)
	var mu sync.Mutex
	allCame, came := sync.NewCond(&mu), 0
	return timeTasks(crew, jobsEach, func() {
		own := uint64(1)
		for phase := 1; phase <= jobsEach; phase++ {
			own = workOn(own, steps)
			mu.Lock()
			if came++; came == phase*crew {
				allCame.Broadcast()
			}
			for came < phase*crew {
				allCame.Wait()
			}
			mu.Unlock()
		}
		checksum.Add(own)
	})
}
