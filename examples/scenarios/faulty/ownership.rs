//! `queue-ownership`, and hazards between queues: an upload on one family, read on another.

use ash::vk;

use crate::scene::{PIXELS, Scene};
use crate::support::{Batch, Buffer, Cmd, ImageDesc, Place, Use};

scenarios! { Pair:
    ownership_never_transferred needs SecondQueue,
    ownership_never_acquired needs SecondQueue,
    ownership_never_released needs SecondQueue,
    ownership_of_image_never_acquired needs SecondQueue,
    raw_across_queues needs SecondQueue,
}

fn families(s: &Scene) -> [u32; 2] {
    [s.second_family.unwrap(), s.family]
}

/// Runs `upload` on the second queue and `read` on the first, after it if `ordered`.
fn hand_over(s: &Scene, ordered: bool, upload: impl FnOnce(Cmd), read: impl FnOnce(Cmd)) {
    let ([family, _], uploaded) = (families(s), s.semaphore("uploaded"));
    let upload =
        s.command_buffer_for(family, "upload", vk::CommandBufferLevel::PRIMARY).record(upload);
    let queue = unsafe { s.get_device_queue(family, 0) };
    s.submit_to(queue, Batch::of(&[upload]).signal(uploaded, 0, Use::ANYTHING));
    let read = Batch::of(&[s.record(read)]);
    s.submit_batch(if ordered { read.wait(uploaded, 0, Use::ANYTHING) } else { read });
}

fn transfer(s: &Scene, buffer: Buffer, from: Use, to: Use) -> vk::BufferMemoryBarrier2<'static> {
    let [source, target] = families(s);
    buffer.barrier(from, to).src_queue_family_index(source).dst_queue_family_index(target)
}

fn hand_over_buffer(s: &Scene, released: bool, acquired: bool) {
    let buffer = s.buffer("victim", 256);
    let upload = |cmd: Cmd| {
        cmd.fill(buffer, 1);
        if released {
            cmd.buffer_barrier_from(transfer(s, buffer, Use::COPY_DST, Use::ACQUIRED));
        }
    };
    hand_over(s, true, upload, |cmd| {
        if acquired {
            cmd.buffer_barrier_from(transfer(s, buffer, Use::ACQUIRED, Use::COPY_SRC)); // guilty
        }
        cmd.copy(buffer, s.scratch()); // guilty
    });
}

fn ownership_never_transferred(s: &Scene) {
    hand_over_buffer(s, !s.faulty, !s.faulty);
}

fn ownership_never_acquired(s: &Scene) {
    hand_over_buffer(s, true, !s.faulty);
}

fn ownership_never_released(s: &Scene) {
    hand_over_buffer(s, !s.faulty, true);
}

fn ownership_of_image_never_acquired(s: &Scene) {
    let (image, pixels) =
        (s.image("victim", ImageDesc::COLOR), s.buffer_with("pixels", &[0; PIXELS]));
    let [source, target] = families(s);
    let transfer = |from: Use, to: Use| {
        let barrier =
            image.barrier(from.in_layout(Use::COPY_DST.layout), to.in_layout(Use::COPY_SRC.layout));
        barrier.src_queue_family_index(source).dst_queue_family_index(target)
    };
    let upload = |cmd: Cmd| {
        cmd.transition(image, Use::NOTHING, Use::COPY_DST);
        cmd.upload(pixels, image);
        cmd.image_barrier_from(transfer(Use::COPY_DST, Use::ACQUIRED));
    };
    hand_over(s, true, upload, |cmd| {
        if !s.faulty {
            cmd.image_barrier_from(transfer(Use::ACQUIRED, Use::COPY_SRC));
        }
        s.read_back(cmd, image); // guilty
    });
}

/// Both families own the buffer. A barrier, however wide, orders nothing on another queue.
fn raw_across_queues(s: &Scene) {
    let families = families(s);
    let info = s
        .buffer_info(256)
        .sharing_mode(vk::SharingMode::CONCURRENT)
        .queue_family_indices(&families);
    let buffer = s.back("victim", s.buffer_from("victim", &info), Place::Device);
    hand_over(
        s,
        !s.faulty,
        |cmd| cmd.fill(buffer, 1),
        |cmd| {
            cmd.barrier(Use::ANYTHING, Use::ANYTHING);
            cmd.copy(buffer, s.scratch()); // guilty
        },
    );
}
