// Copies one sample of every pixel to a buffer, as `stride` words each.
#version 450
#extension GL_EXT_samplerless_texture_functions : require

layout(local_size_x = 8, local_size_y = 8) in;
layout(push_constant) uniform Constants { uint width, height, stride; int index; };
layout(binding = 0) writeonly buffer Plane { uint words[]; };
#ifdef DEPTH
layout(binding = 1) uniform texture2DMS source;
#define BITS floatBitsToUint
#else
layout(binding = 1) uniform utexture2DMS source;
#define BITS
#endif

void main() {
    uvec2 pixel = gl_GlobalInvocationID.xy;
    if (pixel.x >= width || pixel.y >= height) return;
    uvec4 texel = BITS(texelFetch(source, ivec2(pixel), index));
    for (uint i = 0; i < stride; i++) words[(pixel.y * width + pixel.x) * stride + i] = texel[i];
}
