// Lights a chequered ground, taking each point's shadow from the finest cascade that covers it.
layout(push_constant) uniform View { float near_radius, far_radius, screen_side; };
layout(binding = 0) uniform sampler2DArray shadow_map;
layout(location = 0) out vec4 color;

void main() {
    vec2 ground = (gl_FragCoord.xy / screen_side * 2 - 1) * far_radius;
    bool near = max(abs(ground.x), abs(ground.y)) < near_radius;
    vec2 uv = ground / (near ? near_radius : far_radius) * 0.5 + 0.5;
    bool lit = texture(shadow_map, vec3(uv, near ? 0 : 1)).r == 1;
    float chequer = mod(floor(ground.x) + floor(ground.y), 2);
    color = vec4(mix(vec3(0.55, 0.7, 0.4), vec3(0.65, 0.8, 0.5), chequer) * (lit ? 1 : 0.35), 1);
}
