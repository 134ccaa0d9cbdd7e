//! Every way of learning that the GPU has finished must show the host its results.

use ash::vk;

use crate::scene::{Scene, pattern};
use crate::support::{Batch, Buffer, Cmd, Use, skip};

scenarios! { Mapping:
    results_by_fence_wait,
    results_by_fence_poll,
    results_by_later_fence,
    results_by_timeline_wait,
    results_by_timeline_poll,
    results_by_event,
    results_by_query,
    results_by_queue_idle,
    results_by_device_idle,
    results_by_polling_memory,
    results_by_shared_semaphore needs HostImport,
    results_by_shared_timeline needs HostImport,
    results_by_shared_fence needs HostImport,
}

/// Has `complete` submit a copy and learn of its end; then reads the result, and reuses or destroys
/// everything that the copy touched.
fn round_trips(s: &Scene, complete: impl Fn(Cmd) -> Option<vk::Fence>) {
    let (input, output) = (s.host_buffer("input", 8192), s.host_buffer("output", 8192));
    for frame in 1..=3 {
        let mut words = pattern(frame, 2048);
        s.write(input, &words);
        let staging = s.buffer("staging", 8192);
        let copy = s.record(|cmd| {
            cmd.copy(input, staging);
            cmd.barrier(Use::COPY_DST, Use::COPY_SRC);
            cmd.copy(staging, output);
            cmd.barrier(Use::COPY_DST, Use::HOST_READ);
        });
        let unfinished = complete(copy);
        assert!(s.read(output) == words, "frame {frame}: the results have not arrived");
        if let Some(fence) = unfinished {
            s.wait(fence);
        }
        s.destroy(staging.handle);
        s.destroy(copy.pool);
        s.write(input, &[0; 2048]);
        words[0] = frame;
        s.write(output, &[frame]);
        s.expect(output, &words);
    }
}

/// For ways that show the whole submission to be complete.
fn complete_round_trips(s: &Scene, complete: impl Fn(Cmd)) {
    round_trips(s, |copy| {
        complete(copy);
        None
    });
}

fn results_by_fence_wait(s: &Scene) {
    complete_round_trips(s, |copy| s.wait(s.submit(copy)));
}

fn results_by_fence_poll(s: &Scene) {
    complete_round_trips(s, |copy| {
        let fence = s.submit(copy);
        s.poll(|| unsafe { s.get_fence_status(fence) }.unwrap());
    });
}

fn results_by_later_fence(s: &Scene) {
    complete_round_trips(s, |copy| {
        s.submit_batch(Batch::of(&[copy]));
        s.run(|_| {});
    });
}

fn submit_with_timeline(s: &Scene, copy: Cmd) -> vk::Semaphore {
    let timeline = s.timeline("progress");
    s.submit_batch(Batch::of(&[copy]).signal(timeline, 5, Use::ANYTHING));
    timeline
}

fn results_by_timeline_wait(s: &Scene) {
    complete_round_trips(s, |copy| s.wait_timeline(submit_with_timeline(s, copy), 5));
}

fn results_by_timeline_poll(s: &Scene) {
    complete_round_trips(s, |copy| {
        let timeline = submit_with_timeline(s, copy);
        s.poll(|| unsafe { s.get_semaphore_counter_value(timeline) }.unwrap() == 5);
    });
}

fn submit_followed_by(s: &Scene, copy: Cmd, marker: impl FnOnce(Cmd)) -> vk::Fence {
    let fence = s.fence("fence");
    s.submit_batch(Batch::of(&[copy, s.record(marker)]).fence(fence));
    fence
}

fn results_by_event(s: &Scene) {
    round_trips(s, |copy| {
        let (event, stage) = (s.event("copied"), Use::ANYTHING.legacy_stage());
        let fence =
            submit_followed_by(s, copy, |cmd| unsafe { s.cmd_set_event(cmd.handle, event, stage) });
        s.poll(|| unsafe { s.get_event_status(event) }.unwrap());
        Some(fence)
    });
}

fn results_by_query(s: &Scene) {
    round_trips(s, |copy| {
        let query = s.timestamp_query("copied");
        let fence = submit_followed_by(s, copy, |cmd| cmd.timestamp(query));
        let flags = vk::QueryResultFlags::WAIT | vk::QueryResultFlags::TYPE_64;
        // Some drivers answer NOT_READY, despite the flag, until they have started the work.
        s.poll(|| unsafe { s.get_query_pool_results(query, 0, &mut [0u64], flags) }.is_ok());
        Some(fence)
    });
}

fn results_by_queue_idle(s: &Scene) {
    complete_round_trips(s, |copy| {
        s.legacy_submit(Batch::of(&[copy]));
        s.wait_queue_idle();
    });
}

fn results_by_device_idle(s: &Scene) {
    complete_round_trips(s, |copy| {
        s.legacy_submit(Batch::of(&[copy]));
        unsafe { s.device_wait_idle() }.unwrap();
    });
}

/// Records a command buffer that writes a new number to `flag` behind all earlier work, and returns
/// it with a way to poll for that.
fn raise<'a>(s: &'a Scene, flag: Buffer) -> (Cmd<'a>, impl FnMut() -> bool) {
    let number = s.read(flag)[0].wrapping_add(1);
    let raising = s.record(|cmd| {
        cmd.barrier(Use::ANYTHING, Use::ANYTHING);
        cmd.fill(flag, number);
        cmd.barrier(Use::COPY_DST, Use::HOST_READ);
    });
    (raising, move || s.read(flag)[0] == number)
}

fn results_by_polling_memory(s: &Scene) {
    let flag = s.host_buffer("flag", 4);
    round_trips(s, |copy| {
        let ((raising, is_raised), fence) = (raise(s, flag), s.fence("fence"));
        s.submit_batch(Batch::of(&[copy, raising]).fence(fence));
        s.poll(is_raised);
        Some(fence)
    });
}

/// What another API learns of completion by.
#[derive(Clone, Copy)]
enum Shared {
    Semaphore(vk::SemaphoreType),
    Fence,
}

/// Submits a copy that signals something shared: in either spelling, with and without a wait for a
/// signal that comes after the submit. A later batch that raises a flag in the program's own memory
/// stands in for the other API.
fn round_trips_by_sharing(s: &Scene, shared: Shared) {
    let Some((imported, mapped)) = s.imported_buffer() else {
        return println!("this memory type takes no imports");
    };
    let flag = Buffer { mapped, ..s.map(imported) }.slice(0, 4);
    for (is_legacy, is_late) in [(false, false), (true, false), (false, true), (true, true)] {
        round_trips(s, |copy| {
            let ((raising, is_raised), fence) = (raise(s, flag), s.fence("fence"));
            let (start, private) = (s.timeline("start"), s.timeline("private"));
            let (mut work, mut other_api) = (Batch::of(&[copy]), Batch::of(&[raising]));
            if is_late {
                work = work.wait(start, 1, Use::ANYTHING).signal(private, 7, Use::ANYTHING);
            }
            match shared {
                Shared::Semaphore(kind) => {
                    let semaphore = shared_semaphore(s, kind);
                    work = work.signal(semaphore, 1, Use::ANYTHING);
                    other_api = other_api.wait(semaphore, 1, Use::ANYTHING);
                }
                Shared::Fence => work = work.fence(shared_fence(s)),
            }
            if is_legacy {
                s.legacy_submit(work)
            } else {
                s.submit_batch(work)
            }
            s.signal_timeline(start, 1);
            s.submit_batch(other_api.fence(fence));
            s.poll(is_raised);
            Some(fence)
        });
    }
}

fn shared_semaphore(s: &Scene, kind: vk::SemaphoreType) -> vk::Semaphore {
    let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(kind);
    let mut export = vk::ExportSemaphoreCreateInfo::default()
        .handle_types(vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD);
    let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind).push_next(&mut export);
    let shared = unsafe { s.create_semaphore(&info, None) };
    s.own("shared", shared.inspect_err(|_| skip("the driver cannot share semaphores")))
}

fn shared_fence(s: &Scene) -> vk::Fence {
    let mut export = vk::ExportFenceCreateInfo::default()
        .handle_types(vk::ExternalFenceHandleTypeFlags::OPAQUE_FD);
    let info = vk::FenceCreateInfo::default().push_next(&mut export);
    let shared = unsafe { s.create_fence(&info, None) };
    s.own("shared", shared.inspect_err(|_| skip("the driver cannot share fences")))
}

fn results_by_shared_semaphore(s: &Scene) {
    round_trips_by_sharing(s, Shared::Semaphore(vk::SemaphoreType::BINARY));
}

fn results_by_shared_timeline(s: &Scene) {
    round_trips_by_sharing(s, Shared::Semaphore(vk::SemaphoreType::TIMELINE));
}

fn results_by_shared_fence(s: &Scene) {
    round_trips_by_sharing(s, Shared::Fence);
}
