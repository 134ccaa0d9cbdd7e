//! `leak`: objects that outlive their device.

use ash::vk::Handle;

use crate::scene::Scene;
use crate::support::{Gpu, ImageDesc};

scenarios! { Pair: leaked_buffer, leaked_memory, leaked_image_view, leaked_semaphore }

/// Makes an object on a device of its own, and destroys the device.
fn leak<H: Handle>(s: &Scene, create: impl FnOnce(&Gpu) -> H) {
    let gpu = Gpu::on(s.instance.clone(), &[]);
    let object = create(&gpu);
    if s.faulty {
        gpu.disown(object);
    }
    drop(gpu); // guilty
}

fn leaked_buffer(s: &Scene) {
    leak(s, |gpu| gpu.unbound_buffer("victim", 256).handle);
}

fn leaked_memory(s: &Scene) {
    leak(s, |gpu| gpu.buffer("victim", 256).memory);
}

fn leaked_image_view(s: &Scene) {
    leak(s, |gpu| gpu.view(gpu.image("victim", ImageDesc::COLOR)));
}

fn leaked_semaphore(s: &Scene) {
    leak(s, |gpu| gpu.semaphore("victim"));
}
