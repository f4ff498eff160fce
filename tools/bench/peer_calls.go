// The Go side of cede/calls.c.
package main

import (
	"log"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const calls = 5_000_000

// readClock uses Since, which reads only the monotonic clock.
func readClock() string {
	t := time.Now()
	for range calls {
		if time.Since(t) < 0 {
			log.Fatal("the clock went back")
		}
	}
	return each(t, calls)
}

func tryLock() string {
	mu := new(sync.Mutex)
	t := time.Now()
	for range calls {
		if !mu.TryLock() {
			log.Fatal("the lock was not free")
		}
		mu.Unlock()
	}
	return each(t, calls)
}

func lockThread() string {
	t := time.Now()
	for range calls {
		runtime.LockOSThread()
		runtime.UnlockOSThread()
	}
	return each(t, calls)
}

func markedCall() string {
	const n = calls / 10
	t := time.Now()
	for range n {
		syscall.Syscall(syscall.SYS_GETPPID, 0, 0, 0)
	}
	return each(t, n)
}

func channelLife() string {
	t := time.Now()
	for range calls {
		close(make(chan int, 1))
	}
	return each(t, calls)
}

func tryEmptyChannel() string {
	c := make(chan int, 1)
	t := time.Now()
	for range calls {
		select {
		case <-c:
			log.Fatal("it was not empty")
		default:
		}
	}
	return each(t, calls)
}
